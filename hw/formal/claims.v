// Claims for `tools/prove.py`. In each, `holds` must be 1 for every input.
`default_nettype none

// The specification: remainders by long division, a bit at a time. It is `%` without the quotient,
// which Yosys is slow to build.
module long_division #(
    parameter integer N = 3
) (
    input  wire [3*N:0] x,
    output wire [3*N:0] word
);
    localparam [N:0]   M1 = 2 ** N - 1;
    localparam [N+1:0] M3 = 2 ** (N + 1) - 1;

    reg [N:0]   r1;
    reg [N+1:0] r3;
    integer     i;

    always @* begin
        {r1, r3} = 0;
        for (i = 3 * N; i >= 0; i = i - 1) begin
            r1 = {r1[N-1:0], x[i]};
            r3 = {r3[N:0], x[i]};
            r1 = r1 >= M1 ? r1 - M1 : r1;
            r3 = r3 >= M3 ? r3 - M3 : r3;
        end
    end

    assign word = {r1[N-1:0], x[N-1:0], r3[N:0]};
endmodule

module baselines_divide #(
    parameter integer N = 3
) (
    input  wire [3*N:0] x,
    output wire         holds
);
    wire [3*N:0] due, by_operator, by_tables;

    long_division #(.N(N)) reference (.x(x), .word(due));
    modulo_encoder #(.N(N)) operator (.x(x), .word(by_operator));
    rom_encoder #(.N(N)) tables (.x(x), .word(by_tables));

    assign holds = by_operator == due && by_tables == due;
endmodule

module encoders_divide #(
    parameter integer N = 3
) (
    input  wire [3*N:0] x,
    output wire         holds
);
    wire [3*N:0] due, combinational, pipelined;

    long_division #(.N(N)) reference (.x(x), .word(due));
    rns_encoder #(.N(N)) core (.x(x), .word(combinational));
    rns_encoder_path #(.N(N), .PIPELINED(1)) path (
        .clk(1'b0), .enable(1'b1), .x(x), .word(pipelined)
    );

    assign holds = combinational == due && pipelined == due;
endmodule

// Both decoders flag just the words with a residue out of range, and give the value of any other.
module decoders_invert #(
    parameter integer N = 3
) (
    input  wire [3*N:0] word,
    output wire         holds
);
    localparam [63:0] SIZE = ((64'd1 << N) - 1) * (64'd1 << N) * ((64'd2 << N) - 1);

    wire [3*N:0] x, pipelined_x, again;
    wire         invalid, pipelined_invalid;

    rns_decoder #(.N(N)) core (.word(word), .x(x), .invalid(invalid));
    rns_decoder_path #(.N(N), .PIPELINED(1)) path (
        .clk(1'b0), .enable(1'b1), .word(word), .x(pipelined_x), .invalid(pipelined_invalid)
    );
    rns_encoder #(.N(N)) encoder (.x(x), .word(again));

    assign holds = invalid == (&word[3*N:2*N+1] || &word[N:0]) && pipelined_invalid == invalid
        && (invalid || again == word && x < SIZE && pipelined_x == x);
endmodule

`default_nettype wire
