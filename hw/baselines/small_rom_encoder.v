// For comparison only: the look-up converter as it is best built from LUTs. Four tables are as many
// as two levels of adders take, and are small enough that the synthesiser reduces most to wires.
`default_nettype none

module small_rom_encoder #(
    parameter integer N = 3,
    parameter integer WIDTH = 3 * N + 1
) (
    input  wire [WIDTH-1:0] x,
    output wire [3*N:0]     word
);
    localparam integer ADDRESS = WIDTH > 36 ? 9 : (WIDTH + 3) / 4;

    rom_encoder #(.N(N), .WIDTH(WIDTH), .ADDRESS(ADDRESS)) converter (.x(x), .word(word));
endmodule

`default_nettype wire
