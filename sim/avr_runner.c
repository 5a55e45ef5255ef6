/* Runs an AVR program under simavr:  avr_runner CHIP PROGRAM.elf PORT REPLIES MEASURES < requests
 *
 * Reading the data address PORT gives the next request byte, and writing it appends to REPLIES.
 * Writing 1 and then 0 to PORT + 1 marks a stretch, whose cycles and bytes of stack go to MEASURES
 * as two 32-bit words. The exit status is 3 if the stack ran into the program's variables. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#include <simavr/sim_avr.h>
#include <simavr/sim_elf.h>
#include <simavr/sim_io.h>

enum { CRASHED = 2, OUT_OF_RAM = 3 };
enum { OUT_MASK = 0xFE0F, OUT_SPL = 0xBE0D, OUT_SPH = 0xBE0E };

static FILE *replies, *measures;
static avr_cycle_count_t start_cycle;
static unsigned start_sp, lowest_sp;

static unsigned stack_pointer(const avr_t *avr) { return avr->data[R_SPL] | avr->data[R_SPH] << 8; }

static uint8_t on_read(avr_t *avr, avr_io_addr_t address, void *unused)
{
    const int byte = getchar();
    if (byte == EOF) exit(CRASHED);
    return (uint8_t)byte;
}

static void on_write(avr_t *avr, avr_io_addr_t address, uint8_t byte, void *unused)
{
    putc(byte, replies);
}

static void on_mark(avr_t *avr, avr_io_addr_t address, uint8_t starts, void *unused)
{
    if (starts) {
        start_cycle = avr->cycle + 1; /* after the marking instruction itself */
        start_sp = lowest_sp = stack_pointer(avr);
    } else {
        const uint32_t words[] = {(uint32_t)(avr->cycle - start_cycle), start_sp - lowest_sp};
        fwrite(words, sizeof words, 1, measures);
    }
}

static unsigned opcode(const avr_t *avr) { return avr->flash[avr->pc] | avr->flash[avr->pc + 1] << 8; }

int main(int argc, char **argv)
{
    static elf_firmware_t firmware;
    avr_t *avr = argc == 6 ? avr_make_mcu_by_name(argv[1]) : NULL;
    if (!avr || elf_read_firmware(argv[2], &firmware)) return CRASHED;
    const int port = atoi(argv[3]);
    if (!(replies = fopen(argv[4], "wb")) || !(measures = fopen(argv[5], "wb"))) return CRASHED;
    avr_init(avr);
    avr_load_firmware(avr, &firmware);
    avr_register_io_read(avr, port, on_read, NULL);
    avr_register_io_write(avr, port, on_write, NULL);
    avr_register_io_write(avr, port + 1, on_mark, NULL);

    const unsigned last_variable = avr->ioend + firmware.datasize + firmware.bsssize;
    int half_moved = 0; /* the stack pointer means nothing between the writes of its two bytes */
    for (;;) {
        const unsigned next = opcode(avr);
        if (next == 0xCFFF) break; /* `rjmp .`, where a program ends */
        if (avr_run(avr) == cpu_Crashed) return CRASHED;
        if (avr->flashend < 8192) avr->pc &= avr->flashend; /* `rjmp` wraps around on these */
        if ((next & OUT_MASK) == OUT_SPL || (next & OUT_MASK) == OUT_SPH) half_moved = !half_moved;
        if (half_moved) continue;
        const unsigned sp = stack_pointer(avr);
        if (sp < lowest_sp) lowest_sp = sp;
        if (sp < last_variable || sp > avr->ramend) return OUT_OF_RAM;
    }
    return fclose(replies) || fclose(measures) ? CRASHED : 0;
}
