// Carry-propagate adder modulo 2^K - 1, with an end-around carry. Pipelined, it takes
// clog2(K) clocks.
//
// All-ones is a second spelling of zero in this ring. One input may use it; the output never does.
// The end-around carry is that of a + b + 1, which is set exactly when a + b >= 2^K - 1, so a sum
// of all-ones rolls over to zero. It is worked out apart from the sum, so there is no loop.
`default_nettype none

module rns_cpa #(
    parameter integer K = 3,
    parameter integer PIPELINED = 0
) (
    input  wire         clk,
    input  wire         enable,
    input  wire [K-1:0] a,
    input  wire [K-1:0] b,
    output wire [K-1:0] residue
);
    localparam integer LEVELS = $clog2(K);

    genvar i;
    generate
        if (PIPELINED == 0) begin : ripple
            // The two additions form one carry chain, which an FPGA does faster than any tree.
            wire [K+1:0] trial      = {1'b0, a, 1'b1} + {1'b0, b, 1'b1};
            wire [K-1:0] end_around = {{(K - 1) {1'b0}}, trial[K+1]};
            wire         unused     = &{clk, enable, trial[K:0]};

            assign residue = a + b + end_around;
        end else begin : prefix
            // A Kogge-Stone tree bent into a ring, one four-input gate deep between registers.
            // At level i, `makes` and `passes` are the carries out of the 2^i bits that end at
            // each place, without and with a carry in.
            for (i = 0; i < LEVELS; i = i + 1) begin : level
                localparam integer SPAN = 1 << i;

                reg [K-1:0] odd, makes, passes, makes_twice, passes_twice;

                if (i == 0) begin : bits
                    always @* {odd, makes, passes} = {a ^ b, a & b, a | b};
                end else begin : spans
                    always @(posedge clk) if (enable) begin
                        odd    <= level[i-1].odd;
                        makes  <= level[i-1].makes_twice;
                        passes <= level[i-1].passes_twice;
                    end
                end

                always @* begin
                    makes_twice  = makes | passes & {makes[K-SPAN-1:0], makes[K-1:K-SPAN]};
                    passes_twice = makes | passes & {passes[K-SPAN-1:0], passes[K-1:K-SPAN]};
                end
            end

            // The last spans go all the way round.
            wire [K-1:0] carries = level[LEVELS-1].passes_twice;
            wire         unused  = &level[LEVELS-1].makes_twice;
            reg  [K-1:0] sum;

            always @(posedge clk)
                if (enable) sum <= level[LEVELS-1].odd ^ {carries[K-2:0], carries[K-1]};
            assign residue = sum;
        end
    endgenerate
endmodule

`default_nettype wire
