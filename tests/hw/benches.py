"""The cocotb benches. Each reads its vectors from a file that `test_rtl.py` writes.

A vector is a pair of dictionaries: what to put on the input ports, and what the output ports must
then show. An output is a value and a mask of the bits that count.
"""

import json
import os
import random
from collections import deque
from pathlib import Path

import cocotb
from cocotb.triggers import Timer

JOB = json.loads(Path(os.environ["BENCH_JOB"]).read_text())
STEADY = 48
# The chances that a word is offered and that one is taken, in spells of some dozen clocks.
SPELLS = (1, 1), (0.9, 0.5), (0.5, 0.9), (1, 0.2), (0.9, 0.9)


class Ports:
    def __init__(self, design, prefix=""):
        self.design, self.prefix = design, prefix

    def __getattr__(self, name):
        setattr(self, name, port := getattr(self.design, self.prefix + name))
        return port

    def drive(self, **values):
        for name, value in values.items():
            getattr(self, name).value = value

    def check(self, inputs, outputs):
        for name, (due, mask) in outputs.items():
            seen = int(getattr(self, name).value)
            assert seen & mask == due & mask, f"For {inputs}, {name} is {seen:#x}, not {due:#x}."


@cocotb.test()
async def combinational(design):
    ports, settle = Ports(design), Timer(1)
    for inputs, outputs in JOB[""]:
        ports.drive(**inputs)
        await settle
        ports.check(inputs, outputs)


@cocotb.test()
async def stream(design):
    for prefix, vectors in JOB.items():
        await play(design, Ports(design, prefix), vectors, random.Random(0))


async def play(design, ports, vectors, draw):
    """Begin at full rate, then stall both ends at random, with resets. No word may go astray."""
    half, clk = Timer(1), design.clk
    assert len(vectors) > 2 * STEADY, "There are too few vectors to meet a stall and a reset."
    resets = {0, *draw.sample(range(2 * STEADY, len(vectors)), 3)}
    inside, done, spell, offering, stalled = deque(), 0, SPELLS[0], False, False
    flowing, jammed = False, False

    for clock in range(20 * len(vectors)):
        if done == len(vectors):
            break
        if clock > STEADY and draw.random() < 1 / 12:
            spell = draw.choice(SPELLS)
        # A word stays on offer until it is taken. Between offers the inputs hold another's data.
        turn = done + len(inside)
        if not offering:
            offering = turn < len(vectors) and draw.random() < spell[0]
            last = draw.getrandbits(1)
            inputs = vectors[turn if offering else draw.randrange(len(vectors))][0]
            ports.drive(in_valid=int(offering), in_last=last, **inputs)
        taking = draw.random() < spell[1] and clock not in resets
        ports.out_ready.value, design.rst.value, clk.value = int(taking), int(clock in resets), 0
        await half

        if clock in resets:
            # The words inside are lost, and are sent again.
            inside.clear()
            offering = stalled = False
        else:
            valid, ready = bool(ports.out_valid.value), bool(ports.in_ready.value)
            assert valid or not stalled, "A word was withdrawn before it was taken."
            if clock <= STEADY:
                flowing |= valid
                assert (ready, valid) == (True, flowing), "It does not take a word a clock."
                assert flowing or clock < STEADY, "Nothing came out."
            if valid:
                assert inside, "A word came out that never went in."
                ports.check(vectors[done][0], vectors[done][1] | {"out_last": (inside[0], 1)})
                if taking:
                    inside.popleft()
                    done += 1
            stalled = valid and not taking
            if stalled and not ready and not jammed:
                # One reset is sure to come when every stage is full.
                resets.add(clock + 1)
                jammed = True
            if offering and ready:
                inside.append(last)
                offering = False
        clk.value = 1
        await half
    assert done == len(vectors), "The stream has stopped."
    assert jammed, "The back-pressure never filled it."
