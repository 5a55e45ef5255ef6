// Joins a Verilated top level's UART pins to standard input and output; LEDs go to standard error.
// Arguments: clock cycles per bit, the idle cycles after which it waits for more input, and
// optionally the microseconds of real time that each byte takes to arrive.
#include <poll.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>

#include "Vtop.h"

int main(int count, char **argv) {
  const double per_bit = atof(argv[1]);
  const long patience = atol(argv[2]);
  Vtop top;
  long now = 0, active = 0, sent_at = 0, heard_at = -1;
  int sending = -1, heard = 0, heard_bits = 0, leds = -1;
  for (;; now++) {
    if (sending >= 0 && now - sent_at >= 10 * per_bit) sending = -1;
    const bool idle = now - active > patience;
    if (sending < 0 && now > 20 * per_bit && (idle || now % 64 == 0 || now == active + 1)) {
      pollfd input = {0, POLLIN, 0};
      unsigned char byte;
      if (poll(&input, 1, idle ? -1 : 0) > 0) {
        if (read(0, &byte, 1) == 1) {
          sending = 0x200 | byte << 1;
          sent_at = now;
          if (count > 3) usleep(atol(argv[3]));
        } else if (idle) {
          return 0;
        }
      }
    }
    top.rx = sending < 0 || (sending >> int((now - sent_at) / per_bit) & 1);
    top.clk = 0;
    top.eval();
    top.clk = 1;
    top.eval();

    if (heard_at < 0 && !top.tx) heard_at = now, heard = heard_bits = 0;
    if (heard_at >= 0 && now - heard_at >= (heard_bits + 0.5) * per_bit) {
      heard |= top.tx << heard_bits++;
      if (heard_bits == 10) {
        unsigned char byte = heard >> 1;
        if ((heard & 0x201) != 0x200 || write(1, &byte, 1) != 1) return 1;
        heard_at = -1;
      }
    }
    if (sending >= 0 || heard_at >= 0) active = now;
    if (top.leds != leds) fprintf(stderr, "%d\n", leds = top.leds);
  }
}
