// Puts a design between registers, so that its clock period is its delay. The inputs are shifted
// in through one pin and the outputs go to none, so the package's pins pull on no path.
//
// Define DESIGN as the module, STREAM if it has a handshake, and DECODER if it is one.
`default_nettype none

module timing_frame #(
    parameter integer N = 3
) (
    input wire pin,
    input wire serial
);
    // Only the clock gets a global buffer. An enable is quicker on ordinary wires.
    wire clk;
    SB_GB buffer (.USER_SIGNAL_TO_GLOBAL_BUFFER(pin), .GLOBAL_BUFFER_OUTPUT(clk));

    reg            [3*N+4:0] inputs;
    wire           [3*N+4:0] results;
    (* keep *) reg [3*N+4:0] outputs;

    always @(posedge clk) {inputs, outputs} <= {inputs[3*N+3:0], serial, results};

    `DESIGN #(.N(N)) measured (
`ifdef STREAM
        .clk(clk), .rst(inputs[3*N+1]), .in_valid(inputs[3*N+2]), .in_last(inputs[3*N+3]),
        .out_ready(inputs[3*N+4]), .in_ready(results[3*N+2]), .out_valid(results[3*N+3]),
        .out_last(results[3*N+4]), .in_data(inputs[3*N:0]), .out_data(results[3*N:0])
`ifdef DECODER
        , .out_invalid(results[3*N+1])
`endif
`elsif DECODER
        .word(inputs[3*N:0]), .x(results[3*N:0]), .invalid(results[3*N+1])
`else
        .x(inputs[3*N:0]), .word(results[3*N:0])
`endif
    );
endmodule

`default_nettype wire
