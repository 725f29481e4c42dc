// Carry-save adder modulo 2^K - 1: sum + carry = a + b + c.
// 2^K is 1 in this ring, so the top carry re-enters at bit 0 and no adder waits for another.
`default_nettype none

module rns_csa #(
    parameter integer K = 3
) (
    input  wire [K-1:0] a,
    input  wire [K-1:0] b,
    input  wire [K-1:0] c,
    output wire [K-1:0] sum,
    output wire [K-1:0] carry
);
    wire [K-1:0] majority = (a & b) | (a & c) | (b & c);

    assign sum   = a ^ b ^ c;
    assign carry = {majority[K-2:0], majority[K-1]};
endmodule

`default_nettype wire
