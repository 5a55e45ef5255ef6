// Runs the generated C driver against the Verilated core. Each line of standard input is a class
// to learn and a row; each line of output is the answer, and then the scores after learning.
#include <cstdint>
#include <cstdio>

#include "Vnet.h"

static Vnet core;

static void tick() {
  core.clk = 0;
  core.eval();
  core.clk = 1;
  core.eval();
}

static uint32_t transfer(unsigned word, bool write, uint32_t value) {
  core.wb_adr_i = word;
  core.wb_we_i = write;
  core.wb_dat_i = value;
  core.wb_cyc_i = core.wb_stb_i = 1;
  for (core.eval(); !core.wb_ack_o;) tick();
  value = core.wb_dat_o;
  tick();
  core.wb_cyc_i = core.wb_stb_i = 0;
  return value;
}

#define NET_WB_READ(base, word) transfer((base) + (word), false, 0)
#define NET_WB_WRITE(base, word, value) transfer((base) + (word), true, value)
#include "net_wishbone.h"

int main() {
  core.rst = 1;
  tick();
  core.rst = 0;
  if (!net_wb_present(0)) return 1;
  int16_t readings[NET_WB_INPUTS];
  int32_t scores[NET_WB_OUTPUTS];
  for (int label; scanf("%d", &label) == 1; puts("")) {
    for (int16_t &reading : readings)
      if (scanf("%hd", &reading) != 1) return 1;
    NET_WB_WRITE(0, NET_WB_READING, 7);  // as an interrupted caller would leave it
    printf("%d", net_wb_learn(0, readings, label));
    net_wb_predict(0, readings, scores);
    for (int32_t score : scores) printf(" %d", score);
  }
  net_wb_set_weight(0, 1, NET_WB_FEATURES, -5);
  return net_wb_weight(0, 1, NET_WB_FEATURES) != -5;
}
