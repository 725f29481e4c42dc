// The latency of each pipelined block, in clocks. Include it inside a module.

function integer tree_levels(input integer count);
    integer remaining;
    begin
        tree_levels = 0;
        for (remaining = count; remaining > 2; remaining = remaining - remaining / 3)
            tree_levels = tree_levels + 1;
    end
endfunction

function integer sum_latency(input integer bits, input integer count);
    sum_latency = tree_levels(count) + $clog2(bits);
endfunction

// The first channel has the most terms and the third the widest, so this is enough for both.
function integer encoder_latency(input integer n, input integer width);
    encoder_latency = sum_latency(n + 1, width / n + 1);
endfunction

function integer seal_latency(input integer n, input integer width, input integer keys);
    seal_latency = sum_latency(n + 1, 1 + (width + n - 1) / n + keys * ((64 + n - 1) / n));
endfunction

function integer decoder_latency(input integer n);
    decoder_latency = sum_latency(n, 2) + sum_latency(n + 1, 3) + 1;
endfunction
