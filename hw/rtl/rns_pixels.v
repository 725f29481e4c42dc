// The top for images: an encoder and a decoder, each of LANES pixels a clock, that share nothing
// but the clock and the reset. N follows from the depth: 3 for 8 bits, and 6 for 16.
`default_nettype none

module rns_pixels #(
    parameter integer BITS = 8,
    parameter integer LANES = 4,
    parameter integer N = (BITS + 2) / 3
) (
    input  wire                     clk,
    input  wire                     rst,

    input  wire                     encode_in_valid,
    output wire                     encode_in_ready,
    input  wire                     encode_in_last,
    input  wire [LANES*BITS-1:0]    encode_in_data,
    output wire                     encode_out_valid,
    input  wire                     encode_out_ready,
    output wire                     encode_out_last,
    output wire [LANES*(3*N+1)-1:0] encode_out_data,

    input  wire                     decode_in_valid,
    output wire                     decode_in_ready,
    input  wire                     decode_in_last,
    input  wire [LANES*(3*N+1)-1:0] decode_in_data,
    output wire                     decode_out_valid,
    input  wire                     decode_out_ready,
    output wire                     decode_out_last,
    output wire [LANES*BITS-1:0]    decode_out_data,
    output wire [LANES-1:0]         decode_out_invalid
);
    generate
        if (BITS > 3 * N) begin : bad_parameters
            rns_pixels_needs_BITS_of_3N_or_fewer stop ();
        end
    endgenerate

    rns_encoder_stream #(.N(N), .WIDTH(BITS), .LANES(LANES)) encoder (
        .clk(clk), .rst(rst),
        .in_valid(encode_in_valid), .in_ready(encode_in_ready),
        .in_last(encode_in_last), .in_data(encode_in_data),
        .out_valid(encode_out_valid), .out_ready(encode_out_ready),
        .out_last(encode_out_last), .out_data(encode_out_data)
    );
    rns_decoder_stream #(.N(N), .WIDTH(BITS), .LANES(LANES)) decoder (
        .clk(clk), .rst(rst),
        .in_valid(decode_in_valid), .in_ready(decode_in_ready),
        .in_last(decode_in_last), .in_data(decode_in_data),
        .out_valid(decode_out_valid), .out_ready(decode_out_ready),
        .out_last(decode_out_last), .out_data(decode_out_data), .out_invalid(decode_out_invalid)
    );
endmodule

`default_nettype wire
