// Turns each register into a wire. A pipeline with no feedback then shows what it computes.
(* techmap_celltype = "$dff" *)
module unclocked #(
    parameter WIDTH = 1,
    parameter CLK_POLARITY = 1
) (
    input  wire             CLK,
    input  wire [WIDTH-1:0] D,
    output wire [WIDTH-1:0] Q
);
    assign Q = D;
endmodule
