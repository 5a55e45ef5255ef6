/* Runs a .hex in simavr with its serial port on standard input and output.
 * Each change of the built-in LED goes to standard error, with its time in milliseconds, and at
 * the end so do the bytes of RAM that the variables and the stack took.
 * Arguments: the chip, the file, the idle milliseconds after which it waits for more input, and
 * optionally the milliseconds after which it stops. */
#include <poll.h>
#include <simavr/avr_adc.h>
#include <simavr/avr_ioport.h>
#include <simavr/avr_uart.h>
#include <simavr/sim_avr.h>
#include <simavr/sim_hex.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { CYCLES_PER_MS = 16000, CYCLES_PER_BYTE = 1500, BOOT_MS = 5, PAINT = 0xC5 };

static avr_t *avr;
static avr_cycle_count_t active;

static void on_byte(avr_irq_t *irq, uint32_t value, void *unused) {
  unsigned char byte = value;
  if (write(1, &byte, 1) != 1) exit(1);
  active = avr->cycle;
}

static void on_led(avr_irq_t *irq, uint32_t value, void *unused) {
  fprintf(stderr, "%u %lu\n", value & 1, (unsigned long)(avr->cycle / CYCLES_PER_MS));
}

static void quiet(avr_t *chip, const int level, const char *format, va_list values) {}

static int untouched_ram(void) {
  int longest = 0;
  for (int address = avr->ioend + 1, run = 0; address <= avr->ramend; address++) {
    run = avr->data[address] == PAINT ? run + 1 : 0;
    if (run > longest) longest = run;
  }
  return longest;
}

int main(int count, char **argv) {
  const avr_cycle_count_t patience = atol(argv[3]) * CYCLES_PER_MS;
  const avr_cycle_count_t end = count > 4 ? atol(argv[4]) * CYCLES_PER_MS : -1;
  avr_global_logger_set(quiet);
  avr = avr_make_mcu_by_name(argv[1]);
  avr_init(avr);
  avr->frequency = 1000 * CYCLES_PER_MS;
  avr->vcc = avr->avcc = avr->aref = 5000;
  ihex_chunk_p chunks;
  for (int n = read_ihex_chunks(argv[2], &chunks); n-- > 0;)
    memcpy(avr->flash + chunks[n].baseaddr, chunks[n].data, chunks[n].size);
  avr->codeend = avr->flashend;
  const int mega = !strcmp(argv[1], "atmega2560"), ram = mega ? 8192 : 2048;
  memset(avr->data + avr->ramend + 1 - ram, PAINT, ram);

  uint32_t no_echo_or_sleep = 0;
  avr_ioctl(avr, AVR_IOCTL_UART_SET_FLAGS('0'), &no_echo_or_sleep);
  avr_irq_t *uart = avr_io_getirq(avr, AVR_IOCTL_UART_GETIRQ('0'), 0);
  avr_irq_register_notify(uart + UART_IRQ_OUTPUT, on_byte, NULL);
  const int led = mega ? 7 : 5;
  avr_irq_register_notify(avr_io_getirq(avr, AVR_IOCTL_IOPORT_GETIRQ('B'), led), on_led, NULL);
  for (int pin = 0; pin < 6; pin++) /* 0.5 V on A0, 1 V on A1, and so on */
    avr_raise_irq(avr_io_getirq(avr, AVR_IOCTL_ADC_GETIRQ, pin), 500 * (pin + 1));

  for (avr_cycle_count_t next = BOOT_MS * CYCLES_PER_MS; avr->cycle < end;) {
    if (avr_run(avr) >= cpu_Done) return 1;
    if (avr->cycle < next) continue;
    next = avr->cycle + CYCLES_PER_BYTE;
    const int idle = avr->cycle - active > patience;
    struct pollfd input = {0, POLLIN, 0};
    unsigned char byte;
    if (poll(&input, 1, idle ? -1 : 0) <= 0) continue;
    if (read(0, &byte, 1) == 1) {
      avr_raise_irq(uart + UART_IRQ_INPUT, byte);
      active = avr->cycle;
    } else if (idle) {
      break;
    }
  }
  fprintf(stderr, "ram %d\n", ram - untouched_ram());
  return 0;
}
