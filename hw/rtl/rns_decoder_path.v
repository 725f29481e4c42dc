// The decoder's arithmetic, combinational or pipelined: mixed-radix conversion with no multiplier.
//
// x = r2 + m2 (a + m1 b), where a = r1 - r2 mod m1 and b = 2a + 4 r2 - 4 r3 mod m3.
// Modulo 2^K - 1, doubling is a rotation and negation is an inversion.
`default_nettype none

module rns_decoder_path #(
    parameter integer N = 3,
    parameter integer WIDTH = 3 * N + 1,
    parameter integer PIPELINED = 0
) (
    input  wire             clk,
    input  wire             enable,
    input  wire [3*N:0]     word,
    output wire [WIDTH-1:0] x,
    output wire             invalid
);
    `include "rns_latency.vh"

    generate
        if (N < 2 || WIDTH < 1 || WIDTH > 3 * N + 1) begin : bad_parameters
            rns_decoder_needs_N_of_2_or_more_and_WIDTH_of_1_to_3N_plus_1 stop ();
        end
    endgenerate

    localparam integer FIRST = PIPELINED * sum_latency(N, 2);
    localparam integer SECOND = PIPELINED * sum_latency(N + 1, 3);

    // A suffix counts the digits that are known by then.
    wire [N-1:0] r1, r2, r2_1, r2_2, a_1, a_2;
    wire [N:0]   r3, r3_1, b_2;
    wire         misspelt_2, misspelt_3;
    wire [3*N:0] value;

    assign {r1, r2, r3} = word;

    rns_sum #(.K(N), .COUNT(2), .LATENCY(FIRST)) first_digit (
        .clk(clk), .enable(enable), .terms({r1, ~r2}), .residue(a_1)
    );
    rns_delay #(.WIDTH(2 * N + 1), .CLOCKS(FIRST)) beside_first (
        .clk(clk), .enable(enable), .d({r2, r3}), .q({r2_1, r3_1})
    );

    rns_sum #(.K(N + 1), .COUNT(3), .LATENCY(SECOND)) second_digit (
        .clk(clk), .enable(enable),
        .terms({{a_1, 1'b0}, {r2_1[N-2:0], 1'b0, r2_1[N-1]}, ~{r3_1[N-2:0], r3_1[N:N-1]}}),
        .residue(b_2)
    );
    rns_delay #(.WIDTH(2 * N), .CLOCKS(SECOND)) beside_second (
        .clk(clk), .enable(enable), .d({r2_1, a_1}), .q({r2_2, a_2})
    );
    rns_delay #(.WIDTH(1), .CLOCKS(FIRST + SECOND)) beside_both (
        .clk(clk), .enable(enable), .d(&r1 | &r3), .q(misspelt_2)
    );

    // a + m1 b = a + 2^N b - b.
    rns_delay #(.WIDTH(3 * N + 2), .CLOCKS(PIPELINED)) result (
        .clk(clk), .enable(enable),
        .d({misspelt_2, {b_2, a_2} - {{N{1'b0}}, b_2}, r2_2}), .q({misspelt_3, value})
    );

    assign x       = value[WIDTH-1:0];
    assign invalid = misspelt_3 | |(value >> WIDTH);
endmodule

`default_nettype wire
