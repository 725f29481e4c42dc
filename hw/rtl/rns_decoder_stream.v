// Pipelined decoder: LANES words a clock, with lane 0 in the low bits.
`default_nettype none

module rns_decoder_stream #(
    parameter integer N = 3,
    parameter integer WIDTH = 3 * N + 1,
    parameter integer LANES = 1
) (
    input  wire                     clk,
    input  wire                     rst,

    input  wire                     in_valid,
    output wire                     in_ready,
    input  wire                     in_last,
    input  wire [LANES*(3*N+1)-1:0] in_data,

    output wire                     out_valid,
    input  wire                     out_ready,
    output wire                     out_last,
    output wire [LANES*WIDTH-1:0]   out_data,
    output wire [LANES-1:0]         out_invalid
);
    `include "rns_latency.vh"

    wire [LANES*WIDTH-1:0] values;
    wire [LANES-1:0]       invalid;

    rns_decoder_path #(.N(N), .WIDTH(WIDTH), .PIPELINED(1)) lane[LANES-1:0] (
        .clk(clk), .enable(in_ready), .word(in_data), .x(values), .invalid(invalid)
    );
    rns_handshake #(.WIDTH(LANES * (WIDTH + 1)), .LATENCY(decoder_latency(N))) handshake (
        .clk(clk), .rst(rst), .in_valid(in_valid), .in_ready(in_ready), .in_last(in_last),
        .out_valid(out_valid), .out_ready(out_ready), .out_last(out_last),
        .result({invalid, values}), .out_data({out_invalid, out_data})
    );
endmodule

`default_nettype wire
