// x modulo 2^K - 1: the sum of x's K-bit slices, through a carry-save tree and one final adder.
`default_nettype none

module rns_mersenne #(
    parameter integer K = 3,
    parameter integer WIDTH = 10
) (
    input  wire [WIDTH-1:0] x,
    output wire [K-1:0]     residue
);
    localparam integer SLICES = WIDTH > K ? (WIDTH + K - 1) / K : 2;
    localparam integer ADDERS = SLICES - 2;
    localparam integer TERMS = SLICES + 2 * ADDERS;

    // A queue of terms. Each adder takes the three oldest and appends two, which builds a
    // tree of logarithmic depth and leaves two terms at the end.
    wire [K-1:0] term[0:TERMS-1];

    genvar i;
    generate
        for (i = 0; i < SLICES * K; i = i + 1) begin : slice
            if (i < WIDTH) begin : input_bit
                assign term[i/K][i%K] = x[i];
            end else begin : padding
                assign term[i/K][i%K] = 1'b0;
            end
        end
        for (i = 0; i < ADDERS; i = i + 1) begin : tree
            rns_csa #(.K(K)) csa (
                .a    (term[3*i]),
                .b    (term[3*i+1]),
                .c    (term[3*i+2]),
                .sum  (term[SLICES+2*i]),
                .carry(term[SLICES+2*i+1])
            );
        end
    endgenerate

    rns_cpa #(.K(K)) cpa (
        .a      (term[TERMS-2]),
        .b      (term[TERMS-1]),
        .residue(residue)
    );
endmodule

`default_nettype wire
