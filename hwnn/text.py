"""Rendering templates, with users' text kept as text."""

import re
import unicodedata
from functools import cache
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jinja2 import Environment

# Words that C, C++, Verilog, SystemVerilog or an Arduino core would not take as the name of a
# module, a header or a library.
_RESERVED = frozenset(
    """
    alias always always_comb always_ff always_latch and assert assign assume automatic before begin
    bind bins binsof bit break buf bufif0 bufif1 byte case casex casez cell chandle checker class
    clocking cmos config const constraint context continue cover covergroup coverpoint cross
    deassign default defparam design disable dist do edge else end endcase endchecker endclass
    endclocking endconfig endfunction endgenerate endgroup endinterface endmodule endpackage
    endprimitive endprogram endproperty endsequence endspecify endtable endtask enum event
    eventually expect export extends extern final first_match for force foreach forever fork
    forkjoin function generate genvar global highz0 highz1 if iff ifnone ignore_bins illegal_bins
    implements implies import incdir include initial inout input inside instance int integer
    interconnect interface intersect join join_any join_none large let liblist library local
    localparam logic longint macromodule matches medium modport module nand negedge nettype new
    nexttime nmos nor noshowcancelled not notif0 notif1 null or output package packed parameter pmos
    posedge primitive priority program property protected pull0 pull1 pulldown pullup
    pulsestyle_ondetect pulsestyle_onevent pure rand randc randcase randsequence rcmos real realtime
    ref reg reject_on release repeat restrict return rnmos rpmos rtran rtranif0 rtranif1 scalared
    sequence shortint shortreal showcancelled signed small soft solve specify specparam static
    string strong strong0 strong1 struct super supply0 supply1 table tagged task this throughout
    time timeprecision timeunit tran tranif0 tranif1 tri tri0 tri1 triand trior trireg type typedef
    union unique unique0 unsigned until until_with untyped use uwire var vectored virtual void wait
    wait_order wand weak weak0 weak1 while wildcard wire with within wor xnor xor accept_on
    s_always s_eventually s_nexttime s_until s_until_with sync_accept_on sync_reject_on bool wreal
    clk rst i o x y
    alloca arduino binary client ctype eeprom errno features float hardwareserial inttypes limits
    math new pins_arduino print printable server setjmp signal spi stdarg stdbool stddef stdint
    stdio stdlib stream strings udp unistd wcharacter wiring_private wstring aux con nul prn
    """.split()  # noqa: SIM905
)


def identifier(text: str) -> str:
    """The nearest name to `text` that is legal in C, Verilog and an Arduino library."""
    plain = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    name = re.sub(r"[^A-Za-z0-9]+", "_", plain)[:48].strip("_") or "net"
    if name[0].isdigit():
        return f"net_{name}"
    return f"{name}_net" if name.lower() in _RESERVED else name


def c_string(text: object) -> str:
    """A C string literal. Octal escapes cannot run on, and `?` could start a trigraph."""
    return '"{}"'.format(
        "".join(
            "\\" + chr(byte)
            if byte in b'"\\?'
            else chr(byte)
            if 32 <= byte < 127
            else f"\\{byte:03o}"
            for byte in str(text).encode()
        )
    )


def comment(text: object) -> str:
    """Text that cannot end, continue or nest a C or Verilog comment, or act as a directive."""
    line = "".join(c if c.isprintable() else " " for c in str(text))
    line = re.sub(r"(?<=\*)(?=[/)])|(?<=[/(])(?=\*)|(?<=\?)(?=\?)", " ", line)
    line = re.sub(r"(?i)(synopsys|synthesis|verilator|pragma)(?=\s)", r"'\1'", line)
    return re.sub(r"\\(?=\s*$)", r"\\.", line.replace("`", "'"))


def format_score(metric: str, value: float) -> str:
    """A share of rows as a percentage, and any other measure as a plain number."""
    is_share = re.search("accuracy|agreement|rate|explained|passed", metric)
    return f"{value:.2%}" if is_share else f"{value:.4f}"


def render(template: str, /, **values: Any) -> str:
    """Render a file of `templates/` or `sim/`. Values in an `.html.j2` template are escaped."""
    return _environment().get_template(template).render(values)


@cache
def _environment() -> "Environment":
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader(
            [jinja2.PackageLoader(f"hwnn.{folder}", "") for folder in ("templates", "sim")]
        ),
        autoescape=jinja2.select_autoescape(["html.j2"]),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(c_string=c_string, comment=comment)
    environment.globals.update(format_score=format_score)
    return environment
