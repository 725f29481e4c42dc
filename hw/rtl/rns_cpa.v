// Carry-propagate adder modulo 2^K - 1, with an end-around carry.
// All-ones is a second spelling of zero in this ring. The inputs may use it; the output never does.
`default_nettype none

module rns_cpa #(
    parameter integer K = 3
) (
    input  wire [K-1:0] a,
    input  wire [K-1:0] b,
    output wire [K-1:0] residue
);
    // Both outcomes of the end-around carry are added side by side, so it selects and never ripples.
    wire [K-1:0] plain       = a + b;
    wire [K:0]   incremented = {1'b0, a} + {1'b0, b} + {{K{1'b0}}, 1'b1};

    // a + b + 1 carries exactly when a + b >= 2^K - 1. Only two all-ones inputs then give all-ones.
    wire both_all_ones = &(a & b);

    assign residue = both_all_ones ? {K{1'b0}} : incremented[K] ? incremented[K-1:0] : plain;
endmodule

`default_nettype wire
