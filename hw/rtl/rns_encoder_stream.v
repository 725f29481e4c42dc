// Pipelined encoder: LANES values a clock, with lane 0 in the low bits.
`default_nettype none

module rns_encoder_stream #(
    parameter integer N = 3,
    parameter integer WIDTH = 3 * N + 1,
    parameter integer LANES = 1
) (
    input  wire                     clk,
    input  wire                     rst,

    input  wire                     in_valid,
    output wire                     in_ready,
    input  wire                     in_last,
    input  wire [LANES*WIDTH-1:0]   in_data,

    output wire                     out_valid,
    input  wire                     out_ready,
    output wire                     out_last,
    output wire [LANES*(3*N+1)-1:0] out_data
);
    `include "rns_latency.vh"

    wire [LANES*(3*N+1)-1:0] words;

    rns_encoder_path #(.N(N), .WIDTH(WIDTH), .PIPELINED(1)) lane[LANES-1:0] (
        .clk(clk), .enable(in_ready), .x(in_data), .word(words)
    );
    rns_handshake #(.WIDTH(LANES * (3 * N + 1)), .LATENCY(encoder_latency(N, WIDTH))) handshake (
        .clk(clk), .rst(rst), .in_valid(in_valid), .in_ready(in_ready), .in_last(in_last),
        .out_valid(out_valid), .out_ready(out_ready), .out_last(out_last),
        .result(words), .out_data(out_data)
    );
endmodule

`default_nettype wire
