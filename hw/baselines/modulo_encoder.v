// For comparison only: the encoder as the synthesiser builds it from `%`.
`default_nettype none

module modulo_encoder #(
    parameter integer N = 3,
    parameter integer WIDTH = 3 * N + 1
) (
    input  wire [WIDTH-1:0] x,
    output wire [3*N:0]     word
);
    // Constant divisors of the least width, so that the dividers are as small as they can be.
    wire [WIDTH-1:0] first  = x % {{(WIDTH - N) {1'b0}}, {N{1'b1}}};
    wire [WIDTH-1:0] third  = x % {{(WIDTH - N - 1) {1'b0}}, {(N + 1) {1'b1}}};
    wire             unused = &{first[WIDTH-1:N], third[WIDTH-1:N+1]};

    assign word = {first[N-1:0], x[N-1:0], third[N:0]};
endmodule

`default_nettype wire
