"""Tests the package as a guest in its process: signals, forks and exits."""

import os
import signal
import subprocess
import sys
import textwrap
import threading
import unittest
from importlib import resources

import understudy


def soon(number):
    threading.Timer(0.1, os.kill, (os.getpid(), number)).start()


class Process(unittest.TestCase):
    def run_python(self, program):
        command = [sys.executable, "-c", "import os, understudy\n" + textwrap.dedent(program)]
        done = subprocess.run(command, capture_output=True, text=True, timeout=60)
        self.assertEqual((done.returncode, done.stderr), (0, ""))
        return done.stdout

    def test_the_wheel_is_typed_and_has_its_library(self):
        self.assertTrue(understudy.__file__.startswith(sys.prefix))
        for name in ("py.typed", "libunderstudy.so.0", "NOTICES"):
            self.assertTrue(resources.files(understudy).joinpath(name).is_file())

    def test_ctrl_c_ends_each_wait(self):
        signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background job ignores it.
        with understudy.dial(window=1, timeout=60) as client, client.open() as stream:
            stream.send(b"hold interrupted")
            for wait in (lambda: client.call(b"hold interrupted"), stream.recv, lambda: stream.send(b"x")):
                with self.assertRaises(KeyboardInterrupt):
                    soon(signal.SIGINT)
                    wait()
            client.call(b"release interrupted")
            self.assertEqual(stream.recv().body, b"hold interrupted")

    def test_a_call_goes_on_after_a_signal_whose_handler_calls(self):
        with understudy.dial(timeout=60) as client:
            signal.signal(signal.SIGUSR1, lambda *_: client.call(b"release signalled"))
            soon(signal.SIGUSR1)
            self.assertEqual(client.call(b"hold signalled"), b"hold signalled")

    def test_a_fork_after_a_dial_is_an_error_only_in_the_child(self):
        output = self.run_python("""
            import warnings
            warnings.simplefilter("ignore", DeprecationWarning)
            client = understudy.dial(timeout=60)
            stream = client.open()
            if os.fork() == 0:
                for use in (lambda: client.call(b"x"), stream.recv, understudy.dial):
                    try:
                        use()
                    except understudy.ForkError:
                        print("refused")
                raise SystemExit
            print(os.wait()[1], client.call(b"parent"))
        """)
        self.assertEqual(output, "refused\n" * 3 + "0 b'parent'\n")

    def test_a_child_is_refused_what_its_parent_has_read_ahead(self):
        output = self.run_python("""
            import time, warnings
            warnings.simplefilter("ignore", DeprecationWarning)
            stream = understudy.dial(timeout=60).open()
            stream.send_many([b"a", b"b"])
            time.sleep(0.5)
            stream.recv()
            if os.fork() == 0:
                for use in (stream.ack, stream.finish, stream.recv, stream.recv_many):
                    try:
                        use()
                    except understudy.ForkError:
                        print("refused")
                raise SystemExit
            print(os.wait()[1], stream.recv().body)
        """)
        self.assertEqual(output, "refused\n" * 4 + "0 b'b'\n")

    def test_a_fork_before_the_first_dial_works(self):
        output = self.run_python("""
            if os.fork():
                os.wait()
            print(understudy.dial(timeout=60).call(b"hello"))
        """)
        self.assertEqual(output, "b'hello'\n" * 2)

    def test_a_program_exits_while_a_thread_waits(self):
        self.run_python("""
            import threading
            stream = understudy.dial(timeout=60).open()
            threading.Thread(target=list, args=(stream,), daemon=True).start()
        """)
