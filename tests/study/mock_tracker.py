"""A mock of Gazepoint Control, on a free loopback port, that follows the Open Gaze API."""

import random
import re
import socket
import threading
import time
from contextlib import suppress

CALIBRATION_POINTS = [(0.5, 0.5), (0.85, 0.15), (0.85, 0.85), (0.15, 0.85), (0.15, 0.15)]
REQUIRED_STREAMS = {f"ENABLE_SEND_{name}" for name in ("TIME", "POG_FIX", "POG_BEST", "DATA")}


class MockTracker:
    """Every message is fragmented, and some samples are blinks or malformed."""

    def __init__(self, screen=(1920, 1080), origin=(0, 0)):
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self.listener.getsockname()[1]}"
        self.screen, self.calibration_errors, self.refused_commands = screen, [], set()
        self.origin, self.is_window_shown, self.completes_calibration = origin, False, True
        self.commands, self.connection, self.send_lock = [], None, threading.Lock()
        self.clock_origin, self.fixation = time.perf_counter() - 5000, (0, 0, 0, 0)
        self.set_gaze(0.5, 0.5)
        threading.Thread(target=self._accept_connections, daemon=True).start()

    def set_gaze(self, x, y):
        self.fixation = x, y, time.perf_counter(), self.fixation[3] + 1

    def disconnect(self):
        with suppress(OSError, AttributeError):
            self.connection.shutdown(socket.SHUT_RDWR)

    def close(self):
        self.disconnect()
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()

    def _send_message(self, connection, text):
        content = f"{text}\r\n".encode()
        split_index = random.Random(content).randrange(len(content))
        with self.send_lock:
            connection.sendall(content[:split_index])
            time.sleep(0.001)
            connection.sendall(content[split_index:])

    def _accept_connections(self):
        with suppress(OSError):
            while True:
                self.connection = self.listener.accept()[0]
                self.connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                threading.Thread(
                    target=self._handle_commands, args=[self.connection], daemon=True
                ).start()

    def _handle_commands(self, connection):
        enabled = set()
        with suppress(OSError), connection:
            for line in connection.makefile(newline="\r\n"):
                _, name, arguments = re.fullmatch(
                    r'<(GET|SET) ID="(\w+)" (.*)/>\r\n', line
                ).groups()
                self.commands.append(f"{name} {arguments}".strip())
                if name == "CALIBRATE_RESULT_SUMMARY":
                    error = self.calibration_errors.pop(0) if self.calibration_errors else 19.43
                    arguments = f'AVE_ERROR="{error}" VALID_POINTS="5" '
                elif name == "SCREEN_SIZE":
                    arguments = 'X="{}" Y="{}" WIDTH="{}" HEIGHT="{}" '.format(
                        *self.origin, *self.screen
                    )
                elif name == "CALIBRATE_SHOW":
                    self.is_window_shown = '"1"' in arguments
                self._send_message(
                    connection,
                    f'<{"N" * (name in self.refused_commands)}ACK ID="{name}" {arguments}/>',
                )
                enabled.add(name)
                if name == "ENABLE_SEND_DATA" and enabled >= REQUIRED_STREAMS:
                    threading.Thread(
                        target=self._stream_samples, args=[connection], daemon=True
                    ).start()
                elif (
                    name == "CALIBRATE_START" and '"1"' in arguments and self.completes_calibration
                ):
                    self._calibrate(connection)

    def _calibrate(self, connection):
        self.clock_origin, fields = time.perf_counter(), ""
        for index, (x, y) in enumerate(CALIBRATION_POINTS, 1):
            self._send_message(
                connection, f'<CAL ID="CALIB_RESULT_PT" PT="{index}" CALX="{x}" CALY="{y}" />'
            )
            # A quote is missing, as in the API's example.
            fields += (
                f'CALX{index}="{x}" CALY{index}="{y}" LX{index}="{x}" LY{index}="{y} LV{index}="1" '
            )
        self._send_message(connection, f'<CAL ID="CALIB_RESULT" {fields}/>')

    def _stream_samples(self, connection):
        with suppress(OSError):
            for count in range(10**9):
                now, (x, y, start_time, fixation_id) = time.perf_counter(), self.fixation
                valid = int(count % 9 != 4)
                x, y = (x, y) if valid else (0, 0)
                self._send_message(
                    connection,
                    f'<REC TIME="{now - self.clock_origin:.5f}" FPOGX="{x:.5f}" FPOGY="{y:.5f}" '
                    f'FPOGS="{start_time - self.clock_origin:.5f}" '
                    f'FPOGD="{now - start_time:.5f}" '
                    f'FPOGID="{fixation_id}" '
                    f'FPOGV="{valid}" BPOGX="{x:.5f}" BPOGY="{y:.5f}" BPOGV="{valid}" />',
                )
                if count % 25 == 0:
                    self._send_message(connection, '<REC TIME="nan" FPOGX="\xe9" />\r\n<>')
                time.sleep(1 / 65)
