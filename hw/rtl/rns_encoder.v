// Combinational RNS encoder for the moduli {2^N - 1, 2^N, 2^(N+1) - 1}.
// `word` holds the three residues in that order, high bits first, in fields of N, N and N+1 bits.
`default_nettype none

module rns_encoder #(
    parameter integer N = 3,
    parameter integer WIDTH = 3 * N + 1
) (
    input  wire [WIDTH-1:0] x,
    output wire [3*N:0]     word
);
    generate
        if (N < 2 || WIDTH < N) begin : bad_parameters
            // No such module exists, so elaboration stops and prints its name.
            rns_encoder_needs_N_of_2_or_more_and_WIDTH_of_N_or_more stop ();
        end
    endgenerate

    rns_mersenne #(.K(N), .WIDTH(WIDTH)) first (
        .x      (x),
        .residue(word[3*N:2*N+1])
    );

    assign word[2*N:N+1] = x[N-1:0];

    rns_mersenne #(.K(N + 1), .WIDTH(WIDTH)) third (
        .x      (x),
        .residue(word[N:0])
    );
endmodule

`default_nettype wire
