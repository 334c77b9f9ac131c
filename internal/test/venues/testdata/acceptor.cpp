// A stock QuickFIX/C++ acceptor: PORT VERSION DIRECTORY FILLS. The package comment of venues.go says what it does.
#include <fcntl.h>
#include <quickfix/Application.h>
#include <quickfix/FileStore.h>
#include <quickfix/Session.h>
#include <quickfix/SocketAcceptor.h>
#include <unistd.h>

#include <chrono>
#include <iostream>
#include <sstream>
#include <vector>

class Venue : public FIX::NullApplication {
public:
  Venue(const std::string& directory, bool fills)
      : orders(open((directory + "/orders").c_str(), O_WRONLY | O_CREAT | O_APPEND, 0600)), fills(fills) {}

  void fromApp(const FIX::Message& order, const FIX::SessionID& id) throw() {
    std::string clOrdID = order.getField(11);
    auto now = std::chrono::system_clock::now().time_since_epoch();
    std::string line = clOrdID + " " + std::to_string(std::chrono::nanoseconds(now).count()) + "\n";
    if (write(orders, line.data(), line.size()) < 0) abort();
    session = id;
    report(clOrdID, "0", "0");
    if (!fills) return;
    // Orders are filled a hundred at a time.
    unfilled.push_back(clOrdID);
    if (unfilled.size() == 100 || clOrdID.find("last") != std::string::npos) fill();
  }

private:
  void fill() {
    for (const auto& clOrdID : unfilled) report(clOrdID, "F", "2");
    unfilled.clear();
  }

  void report(const std::string& clOrdID, const char* execType, const char* status) {
    FIX::Message m;
    m.getHeader().setField(35, "8");
    m.setField(11, clOrdID);
    m.setField(37, "V-" + clOrdID);
    m.setField(39, status);
    m.setField(150, execType);
    FIX::Session::sendToTarget(m, session);
  }

  int orders;
  bool fills;
  FIX::SessionID session;
  std::vector<std::string> unfilled;
};

int main(int, char** argv) {
  std::stringstream text;
  text << "[DEFAULT]\nConnectionType=acceptor\nSocketAcceptPort=" << argv[1] << "\nSocketReuseAddress=Y\nSocketNodelay=Y\n"
       << "StartTime=00:00:00\nEndTime=00:00:00\nUseDataDictionary=N\nFileStorePath=" << argv[3] << "/store\n"
       << "[SESSION]\nBeginString=" << argv[2] << "\nDefaultApplVerID=9\nSenderCompID=VENUE\nTargetCompID=GATEWAY\n";
  FIX::SessionSettings settings(text);
  Venue venue(argv[3], std::string(argv[4]) == "true");
  FIX::FileStoreFactory store(settings);
  FIX::SocketAcceptor acceptor(venue, store, settings);
  acceptor.start();
  std::cerr << "listening" << std::endl;
  for (;;) pause();
}
