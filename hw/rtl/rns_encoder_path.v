// The encoder's arithmetic, combinational or pipelined.
// 2^K is 1 modulo 2^K - 1, so a number has the same residue as the sum of its K-bit slices.
`default_nettype none

module rns_encoder_path #(
    parameter integer N = 3,
    parameter integer WIDTH = 3 * N + 1,
    parameter integer PIPELINED = 0
) (
    input  wire             clk,
    input  wire             enable,
    input  wire [WIDTH-1:0] x,
    output wire [3*N:0]     word
);
    `include "rns_latency.vh"

    localparam integer LATENCY = PIPELINED * encoder_latency(N, WIDTH);

    genvar k;
    generate
        if (N < 2 || WIDTH < N) begin : bad_parameters
            // No such module exists, so elaboration stops and prints its name.
            rns_encoder_needs_N_of_2_or_more_and_WIDTH_of_N_or_more stop ();
        end

        for (k = N; k <= N + 1; k = k + 1) begin : channel
            // There is always a bit of padding: the zero that rns_sum needs.
            localparam integer SLICES = WIDTH < k ? 2 : WIDTH / k + 1;
            wire [k-1:0] residue;
            rns_sum #(.K(k), .COUNT(SLICES), .LATENCY(LATENCY)) sum (
                .clk(clk), .enable(enable),
                .terms({{(SLICES * k - WIDTH) {1'b0}}, x}), .residue(residue)
            );
        end
    endgenerate

    wire [N-1:0] low;

    rns_delay #(.WIDTH(N), .CLOCKS(LATENCY)) second (
        .clk(clk), .enable(enable), .d(x[N-1:0]), .q(low)
    );

    assign word = {channel[N].residue, low, channel[N+1].residue};
endmodule

`default_nettype wire
