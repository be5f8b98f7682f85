import numpy
import xentropy_cuda


def perplexity(logits, labels):
    return numpy.exp(xentropy_cuda.forward(logits, labels).mean().item())
