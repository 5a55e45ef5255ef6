// Clocks sim/core_bench.v.j2 until it finishes.
#include "Vbench.h"
#include "verilated.h"

int main(int argc, char **argv) {
    VerilatedContext context;
    context.commandArgs(argc, argv);
    context.traceEverOn(VM_TRACE);
    Vbench bench(&context);
    for (bench.clk = 0; !context.gotFinish(); bench.clk = !bench.clk) {
        bench.eval();
        if (VM_TRACE) context.timeInc(5000);
    }
    bench.final();
}
