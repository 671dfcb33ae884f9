"""Speaks a sentence with Piper, and prints what an int8 Whisper hears. Both run on lowbit.

pip install . piper-tts scipy transformers
python examples/speak_and_transcribe.py "The quick brown fox jumps over the lazy dog."
"""

import argparse
import wave
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from piper import PiperVoice
from scipy.signal import resample_poly
from transformers import AutoProcessor

import lowbit

VOICES, VOICE = "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
WHISPER, WHISPER_RATE = "Xenova/whisper-tiny", 16_000
PROMPT = ["<|startoftranscript|>", "<|en|>", "<|transcribe|>", "<|notimestamps|>"]
MOST_TOKENS = 200


def speak(text: str, output: Path) -> None:
    """The piper package is written for ONNX Runtime, and one call moves it to lowbit."""
    lowbit.replace_onnxruntime()
    lowbit.set_seed(0)  # The voice draws random numbers, and this makes them repeat.
    voice = PiperVoice.load(*(hf_hub_download(VOICES, VOICE + end) for end in ("", ".json")))
    with wave.open(str(output), "wb") as file:
        voice.synthesize_wav(text, file)


def transcribe(recording: Path) -> str:
    """Runs Whisper's two models directly, on up to 30 seconds of speech."""
    with wave.open(str(recording)) as file:
        samples = np.frombuffer(file.readframes(file.getnframes()), "<i2") / 2**15
        audio = resample_poly(samples, WHISPER_RATE, file.getframerate())
    processor = AutoProcessor.from_pretrained(WHISPER)
    encoder, decoder = (
        lowbit.InferenceSession(hf_hub_download(WHISPER, f"onnx/{name}_quantized.onnx"))
        for name in ("encoder_model", "decoder_model_merged")
    )
    features = processor(audio, sampling_rate=WHISPER_RATE, return_tensors="np").input_features
    (states,) = encoder.run(["last_hidden_state"], {"input_features": features})

    cache = {
        each.name: np.zeros((1, each.shape[1], 0, each.shape[3]), np.float32)
        for each in decoder.get_inputs()
        if each.name.startswith("past_key_values")
    }
    presents = [name.replace("past_key_values", "present") for name in cache]
    tokens = processor.tokenizer.convert_tokens_to_ids(PROMPT)
    for step in range(MOST_TOKENS):
        feeds = {
            "input_ids": [tokens[-1:] if step else tokens],
            "encoder_hidden_states": states,
            "use_cache_branch": [step > 0],
        }
        logits, *results = decoder.run(["logits", *presents], feeds | cache)
        for name, result in zip(cache, results, strict=True):
            if step == 0 or ".decoder." in name:  # The encoder's keys and values come only once.
                cache[name] = result
        tokens.append(int(logits[0, -1].argmax()))
        if tokens[-1] == processor.tokenizer.eos_token_id:
            break
    return processor.decode(tokens, skip_special_tokens=True).strip()


def main() -> None:
    parser = argparse.ArgumentParser(description="Speaks a sentence, and transcribes it back.")
    parser.add_argument("sentence")
    parser.add_argument("--output", type=Path, default=Path("speech.wav"))
    args = parser.parse_args()
    speak(args.sentence, args.output)
    print(transcribe(args.output))


if __name__ == "__main__":
    main()
