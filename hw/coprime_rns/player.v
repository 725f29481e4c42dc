// Plays rows of 64-bit numbers from standard input through a stream, and prints each result in hex.
// Define ENCODER, DECODER or SEAL. A row is one number, or for SEAL the masks and then the value.
`default_nettype none

module player #(
    parameter integer N = 3,
    parameter integer WIDTH = 3 * N + 1,
    parameter integer COLUMNS = 1
);
    localparam integer STDIN = 32'h8000_0000;

    reg                  clk = 0, rst = 1, in_valid = 0, in_last = 0;
    reg [64*COLUMNS-1:0] row, next;
    wire                 out_valid, out_last;
    wire [63:0]          result;

`define STREAM .clk(clk), .rst(rst), .in_valid(in_valid), .in_last(in_last), .in_ready(), \
    .out_valid(out_valid), .out_last(out_last), .out_ready(1'b1)
`ifdef DECODER
    rns_decoder_stream #(.N(N), .WIDTH(WIDTH)) decoder (
        `STREAM, .in_data(row[3*N:0]), .out_data(result[WIDTH-1:0]), .out_invalid(result[63])
    );
    assign result[62:WIDTH] = 0;
`else
`ifdef SEAL
    rns_seal_stream #(.N(N), .WIDTH(WIDTH), .KEYS(COLUMNS / 3)) seal (
        `STREAM, .in_data(row[WIDTH-1:0]), .in_masks(row[64*COLUMNS-1:64]), .out_data(result[3*N:0])
    );
`else
    rns_encoder_stream #(.N(N), .WIDTH(WIDTH)) encoder (
        `STREAM, .in_data(row[WIDTH-1:0]), .out_data(result[3*N:0])
    );
`endif
    assign result[63:3*N+1] = 0;
`endif

    // The output is always ready, so the input is too.
    always #1 clk = ~clk;

    always @(posedge clk) begin
        if (!rst && out_valid) $write("%h", result);
        if (!rst && out_last === 1'b1) $finish(0);
        if ($fread(next, STDIN) > 0) {in_valid, row} <= {1'b1, next};
        else {in_valid, in_last} <= 2'b01;
        rst <= 0;
    end
endmodule

`default_nettype wire
