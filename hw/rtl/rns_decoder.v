// Combinational RNS decoder: the inverse of rns_encoder.
// `invalid` is set, and x means nothing, if a residue is out of range or the value needs more than
// WIDTH bits.
`default_nettype none

module rns_decoder #(
    parameter integer N = 3,
    parameter integer WIDTH = 3 * N + 1
) (
    input  wire [3*N:0]     word,
    output wire [WIDTH-1:0] x,
    output wire             invalid
);
    rns_decoder_path #(.N(N), .WIDTH(WIDTH)) path (
        .clk(1'b0), .enable(1'b0), .word(word), .x(x), .invalid(invalid)
    );
endmodule

`default_nettype wire
