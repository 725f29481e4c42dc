// The sum of COUNT terms modulo 2^K - 1, through a tree of carry-save adders and one final adder.
//
// Some bit of `terms` must be zero. A carry-save adder gives two all-ones only for three all-ones,
// so the final adder then never meets the one pair that it cannot reduce.
// LATENCY is 0 for a combinational circuit, or else at least sum_latency(K, COUNT).
`default_nettype none

module rns_sum #(
    parameter integer K = 3,
    parameter integer COUNT = 3,
    parameter integer LATENCY = 0
) (
    input  wire               clk,
    input  wire               enable,
    input  wire [COUNT*K-1:0] terms,
    output wire [K-1:0]       residue
);
    `include "rns_latency.vh"

    localparam integer PIPELINED = LATENCY > 0 ? 1 : 0;
    localparam integer LEVELS = tree_levels(COUNT);

    function integer terms_at(input integer depth);
        integer above;
        begin
            terms_at = COUNT;
            for (above = 0; above < depth; above = above + 1) terms_at = terms_at - terms_at / 3;
        end
    endfunction

    genvar i;
    generate
        for (i = 0; i <= LEVELS; i = i + 1) begin : level
            wire [terms_at(i)*K-1:0] left;
            if (i == 0) begin : leaves
                assign left = terms;
            end else begin : adders
                wire [terms_at(i)*K-1:0] fewer;
                rns_csa #(.K(K), .COUNT(terms_at(i - 1))) csa (
                    .terms(level[i-1].left), .fewer(fewer)
                );
                rns_delay #(.WIDTH(terms_at(i) * K), .CLOCKS(PIPELINED)) stage (
                    .clk(clk), .enable(enable), .d(fewer), .q(left)
                );
            end
        end
    endgenerate

    wire [K-1:0] early;

    rns_cpa #(.K(K), .PIPELINED(PIPELINED)) cpa (
        .clk(clk), .enable(enable),
        .a(level[LEVELS].left[K-1:0]), .b(level[LEVELS].left[2*K-1:K]), .residue(early)
    );
    rns_delay #(.WIDTH(K), .CLOCKS(PIPELINED * (LATENCY - sum_latency(K, COUNT)))) balance (
        .clk(clk), .enable(enable), .d(early), .q(residue)
    );
endmodule

`default_nettype wire
