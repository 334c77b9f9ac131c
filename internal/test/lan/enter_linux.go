package lan

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

// stageEnv tells a re-executed program which side of the namespace it is on.
const (
	stageEnv    = "UNDERSTUDY_LAN_STAGE"
	stageProbe  = "probe"
	stageInside = "inside"
)

// errOutside is why this process is not in a private namespace; nil if it is.
var errOutside = errNotEntered

var errNotEntered = errors.New("call lan.Main from TestMain, or lan.Enter from main")

// Main is the body of a TestMain. It runs the tests in a private namespace, or
// in place if there is none to be had; [Require] and [New] then skip.
func Main(m interface{ Run() int }) {
	if code, outer := Enter(); outer {
		os.Exit(code)
	}
	os.Exit(m.Run())
}

// Enter runs this program again in new user, network and mount namespaces with
// lo up. In the outer process it returns the inner one's exit code and true. It
// returns false in the process that should do the work: the inner one, or the
// only one if the system refuses namespaces.
func Enter() (code int, outer bool) {
	switch os.Getenv(stageEnv) {
	case stageProbe:
		if err := raiseLoopback(); err != nil {
			fmt.Fprint(os.Stderr, err)
			return 1, true
		}
		return 0, true
	case stageInside:
		errOutside = raiseLoopback()
		// An ordinary user's PATH lacks the directories of ip and nft.
		errOutside = errors.Join(errOutside, os.Setenv("PATH", os.Getenv("PATH")+":/usr/sbin:/sbin"))
		return 0, false
	}

	// The parent-death signal follows the thread that forked, not the process.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()

	// Some systems grant the namespaces but no rights in them, hence a trial.
	if out, err := again(stageProbe).CombinedOutput(); err != nil {
		errOutside = fmt.Errorf("cannot use a private user and network namespace: %w %s", err, out)
		return 0, false
	}
	cmd := again(stageInside)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	if err := cmd.Run(); cmd.ProcessState.ExitCode() < 0 {
		fmt.Fprintln(os.Stderr, "in the private namespace:", err)
		return 1, true
	}
	return cmd.ProcessState.ExitCode(), true
}

func again(stage string) *exec.Cmd {
	return &exec.Cmd{
		Path: "/proc/self/exe",
		Args: os.Args,
		Env:  append(os.Environ(), stageEnv+"="+stage),
		SysProcAttr: &syscall.SysProcAttr{
			Cloneflags:  unix.CLONE_NEWUSER | unix.CLONE_NEWNET | unix.CLONE_NEWNS,
			UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
			GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
			Pdeathsig:   unix.SIGKILL,
		},
	}
}

// raiseLoopback uses an ioctl so that tests on lo alone do not need ip.
func raiseLoopback() error {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return fmt.Errorf("raise lo: %w", err)
	}
	defer func() { _ = unix.Close(fd) }()
	req, err := unix.NewIfreq("lo")
	if err != nil {
		return fmt.Errorf("raise lo: %w", err)
	}
	req.SetUint16(unix.IFF_UP)
	if err := unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, req); err != nil {
		return fmt.Errorf("raise lo: %w", err)
	}
	return nil
}

// Require skips the test unless it runs in a private namespace and the named
// programs are installed. With CI=true it fails the test instead.
func Require(t T, programs ...string) {
	t.Helper()
	if errors.Is(errOutside, errNotEntered) {
		t.Fatalf("%v", errOutside)
	}
	err := errOutside
	for _, name := range programs {
		if err == nil {
			_, err = exec.LookPath(name)
		}
	}
	switch {
	case err == nil:
	case os.Getenv("CI") == "true":
		t.Fatalf("CI may not skip network tests: %v", err)
	default:
		t.Skipf("no test network: %v", err)
	}
}
