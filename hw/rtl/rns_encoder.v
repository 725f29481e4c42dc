// Combinational RNS encoder for the moduli {2^N - 1, 2^N, 2^(N+1) - 1}.
// `word` holds the three residues in that order, high bits first, in fields of N, N and N+1 bits.
`default_nettype none

module rns_encoder #(
    parameter integer N = 3,
    parameter integer WIDTH = 3 * N + 1
) (
    input  wire [WIDTH-1:0] x,
    output wire [3*N:0]     word
);
    rns_encoder_path #(.N(N), .WIDTH(WIDTH)) path (.clk(1'b0), .enable(1'b0), .x(x), .word(word));
endmodule

`default_nettype wire
