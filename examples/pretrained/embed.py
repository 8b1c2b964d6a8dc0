"""Rank sentences by how near their meaning is to a query's, with MiniLM."""

import argparse
from collections.abc import Sequence

import hub
import sampan as torch
from bert import Bert
from sampan import Tensor
from sampan.nn import functional as F
from sampan.nn.utils.rnn import pad_sequence

MINILM = "sentence-transformers/all-MiniLM-L6-v2"


class Embedder:
    """A sentence-transformers model that takes the mean of BERT's states."""

    def __init__(self, name: str, device: str = "cpu") -> None:
        hub.require(hub.read_config(name, "1_Pooling/config.json"), pooling_mode_mean_tokens=True)
        self.model = Bert(hub.read_config(name), hub.read_weights(name)).to(device)
        self.device = device
        longest = hub.read_config(name, "sentence_bert_config.json")["max_seq_length"]
        self.tokenizer = hub.read_tokenizer(name, longest)

    @torch.no_grad()
    def __call__(self, sentences: Sequence[str]) -> Tensor:
        """A unit vector for each sentence."""
        rows = [torch.tensor(each.ids) for each in self.tokenizer.encode_batch(list(sentences))]
        ids = pad_sequence(rows, batch_first=True, padding_value=-1).to(self.device)
        padding, ids = ids < 0, ids.clamp(min=0)
        return F.normalize(self.model(ids, padding).masked_fill(padding[..., None], 0).sum(1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("query")
    parser.add_argument("sentences", nargs="+")
    parser.add_argument("--model", default=MINILM, help="a name or a folder")
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()

    vectors = Embedder(options.model, options.device)([options.query, *options.sentences])
    cosines = (vectors[1:] @ vectors[0]).tolist()
    for cosine, sentence in sorted(zip(cosines, options.sentences, strict=True), reverse=True):
        print(f"{cosine:6.3f}  {sentence}")


if __name__ == "__main__":
    main()
