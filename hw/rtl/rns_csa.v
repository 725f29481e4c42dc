// One level of carry-save adders modulo 2^K - 1: every three terms become two with the same sum.
// 2^K is 1 in this ring, so each top carry re-enters at bit 0 and no adder waits for another.
`default_nettype none

module rns_csa #(
    parameter integer K = 3,
    parameter integer COUNT = 3
) (
    input  wire [COUNT*K-1:0]           terms,
    output reg  [(COUNT-COUNT/3)*K-1:0] fewer
);
    localparam integer ADDERS = COUNT / 3;
    localparam integer BITS = ADDERS * K;
    localparam [BITS-1:0] BOTTOMS = {ADDERS{{(K - 1) {1'b0}}, 1'b1}};

    // All the adders are written as one wide one, which an event-driven simulator runs faster.
    reg [BITS-1:0] a, b, c, odd, majority, end_around;

    always @* begin
        {c, b, a}  = terms[3*BITS-1:0];
        odd        = a ^ b;
        majority   = a & b | odd & c;
        end_around = majority >> (K - 1) & BOTTOMS;
        // The one or two terms left over pass through, above the sums and the carries.
        fewer = terms[COUNT*K-1:BITS];
        fewer[2*BITS-1:0] = {majority << 1 & ~BOTTOMS | end_around, odd ^ c};
    end
endmodule

`default_nettype wire
