// For comparison only: the look-up converter, which works for any moduli.
// Each field of the input addresses a table of its residues, and a balanced tree of modular adders
// sums what the tables give. The tables are read without a clock. A synthesiser that puts them in
// block RAM takes the register in front of x as the RAM's own, so they cost no extra clock.
`default_nettype none

module rom_encoder #(
    parameter integer N = 3,
    parameter integer WIDTH = 3 * N + 1,
    parameter integer ADDRESS = 9
) (
    input  wire [WIDTH-1:0] x,
    output wire [3*N:0]     word
);
    localparam integer TABLES = (WIDTH + ADDRESS - 1) / ADDRESS;

    genvar k, i;
    generate
        for (k = N; k <= N + 1; k = k + 1) begin : channel
            localparam [63:0] MODULUS = (64'd1 << k) - 1;

            // A heap: node i is the sum of nodes 2i and 2i + 1, and the tables are the leaves.
            for (i = 2 * TABLES - 1; i > 0; i = i - 1) begin : node
                wire [k-1:0] residue;
                if (i >= TABLES) begin : leaf
                    localparam integer LOW = (i - TABLES) * WIDTH / TABLES;
                    localparam integer BITS = (i - TABLES + 1) * WIDTH / TABLES - LOW;

                    function [k-1:0] entry(input [63:0] field);
                        reg [63-k:0] unused;
                        {unused, entry} = (field << LOW) % MODULUS;
                    endfunction

                    reg [k-1:0] rom[0:2**BITS-1];
                    integer     at;
                    initial for (at = 0; at < 2 ** BITS; at = at + 1) rom[at] = entry({32'd0, at});
                    assign residue = rom[x[LOW+:BITS]];
                end else begin : adder
                    // a + b and a + b - m side by side, so that the comparison only selects.
                    wire [k-1:0] a = node[2*i].residue, b = node[2*i+1].residue;
                    wire [k:0]   reduced = {1'b0, a} + {1'b0, b} + {1'b0, -MODULUS[k-1:0]};
                    assign residue = reduced[k] ? reduced[k-1:0] : a + b;
                end
            end
        end
    endgenerate

    assign word = {channel[N].node[1].residue, x[N-1:0], channel[N+1].node[1].residue};
endmodule

`default_nettype wire
