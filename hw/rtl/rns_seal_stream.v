// The sealing step, pipelined: encodes a signed value and subtracts KEYS masks from each residue.
//
// A mask is 64 bits of keystream, and each channel has masks of its own. Channel c's mask under
// key j is in_masks[64 * (c * KEYS + j) +: 64]. The masks' residues are never formed: their slices
// go, inverted, into the same carry-save tree as the value's.
`default_nettype none

module rns_seal_stream #(
    parameter integer N = 16,
    parameter integer WIDTH = 3 * N + 1,
    parameter integer KEYS = 3
) (
    input  wire                 clk,
    input  wire                 rst,

    input  wire                 in_valid,
    output wire                 in_ready,
    input  wire                 in_last,
    input  wire [WIDTH-1:0]     in_data,
    input  wire [3*KEYS*64-1:0] in_masks,

    output wire                 out_valid,
    input  wire                 out_ready,
    output wire                 out_last,
    output wire [3*N:0]         out_data
);
    `include "rns_latency.vh"

    localparam integer LATENCY = seal_latency(N, WIDTH, KEYS);

    genvar k;
    generate
        if (N < 2 || N > 63 || WIDTH < N || KEYS < 1) begin : bad_parameters
            rns_seal_needs_N_of_2_to_63_and_WIDTH_of_N_or_more_and_a_key stop ();
        end

        for (k = N; k <= N + 1; k = k + 1) begin : channel
            localparam integer VALUE = (WIDTH + k - 1) / k * k;
            localparam integer MASK = (64 + k - 1) / k * k;
            localparam integer BITS = k + VALUE + KEYS * MASK;

            reg  [BITS-1:0] terms;
            wire [k-1:0]    residue;
            integer         key;

            always @* begin
                // Read as unsigned, a negative value is 2^VALUE too large, which is 1 in this ring.
                // The lowest term takes that 1 away, and has the zero that rns_sum needs.
                terms[k+VALUE-1:0] = {{(k + VALUE - 1) {in_data[WIDTH-1]}}, 1'b0};
                terms[k+:WIDTH]    = in_data;
                terms[BITS-1:k+VALUE] = {KEYS * MASK{1'b1}};
                for (key = 0; key < KEYS; key = key + 1)
                    terms[k+VALUE+key*MASK+:64] = ~in_masks[64*(2*(k-N)*KEYS+key)+:64];
            end

            rns_sum #(.K(k), .COUNT(BITS / k), .LATENCY(LATENCY)) sum (
                .clk(clk), .enable(in_ready), .terms(terms), .residue(residue)
            );
        end
    endgenerate

    // Modulo 2^N only the low bits count.
    reg  [N-1:0] difference;
    wire [N-1:0] low;
    integer      j;

    always @* begin
        difference = in_data[N-1:0];
        for (j = 0; j < KEYS; j = j + 1) difference = difference - in_masks[64*(KEYS+j)+:N];
    end

    rns_delay #(.WIDTH(N), .CLOCKS(LATENCY)) second (
        .clk(clk), .enable(in_ready), .d(difference), .q(low)
    );
    rns_handshake #(.WIDTH(3 * N + 1), .LATENCY(LATENCY)) handshake (
        .clk(clk), .rst(rst), .in_valid(in_valid), .in_ready(in_ready), .in_last(in_last),
        .out_valid(out_valid), .out_ready(out_ready), .out_last(out_last),
        .result({channel[N].residue, low, channel[N+1].residue}), .out_data(out_data)
    );
endmodule

`default_nettype wire
