// Makes a valid/ready stream of a pipeline that moves whenever `in_ready` is set.
//
// `in_ready` is a register, so no path leads from an input to an output. The pipeline therefore
// learns of a stall a clock late, and one spare stage catches the word that was not taken.
`default_nettype none

module rns_handshake #(
    parameter integer WIDTH = 1,
    parameter integer LATENCY = 2
) (
    input  wire             clk,
    input  wire             rst,
    input  wire             in_valid,
    input  wire             in_last,
    output reg              in_ready,
    input  wire [WIDTH-1:0] result,
    output wire             out_valid,
    output wire             out_last,
    output wire [WIDTH-1:0] out_data,
    input  wire             out_ready
);
    reg [LATENCY-1:0] valid, last;
    reg [WIDTH:0]     spare;

    always @(posedge clk) begin
        in_ready <= rst | out_ready | ~out_valid;
        // As gates, because a register with both a reset and an enable is slow on some FPGAs.
        valid <= {LATENCY{~rst}} & (
            {LATENCY{in_ready}} & {valid[LATENCY-2:0], in_valid} | {LATENCY{~in_ready}} & valid
        );
        if (in_ready) {spare, last} <= {last[LATENCY-1], result, last[LATENCY-2:0], in_last};
    end

    assign out_valid            = ~in_ready | valid[LATENCY-1];
    assign {out_last, out_data} = in_ready ? {last[LATENCY-1], result} : spare;
endmodule

`default_nettype wire
