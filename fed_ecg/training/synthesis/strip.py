"""The former name of `BeatSequence`."""

from fed_ecg.training.synthesis.waves import BeatSequence

Strip = BeatSequence
