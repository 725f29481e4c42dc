// A chain of registers, or with no clocks a wire. It lets one description serve as both the
// combinational circuit and the pipeline.
`default_nettype none

module rns_delay #(
    parameter integer WIDTH = 1,
    parameter integer CLOCKS = 1
) (
    input  wire             clk,
    input  wire             enable,
    input  wire [WIDTH-1:0] d,
    output wire [WIDTH-1:0] q
);
    generate
        if (CLOCKS == 0) begin : direct
            wire unused = clk & enable;
            assign q = d;
        end else if (CLOCKS == 1) begin : single
            reg [WIDTH-1:0] held;
            always @(posedge clk) if (enable) held <= d;
            assign q = held;
        end else begin : chain
            reg [CLOCKS*WIDTH-1:0] held;
            always @(posedge clk) if (enable) held <= {held[(CLOCKS-1)*WIDTH-1:0], d};
            assign q = held[CLOCKS*WIDTH-1-:WIDTH];
        end
    endgenerate
endmodule

`default_nettype wire
