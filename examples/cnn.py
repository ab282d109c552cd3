"""A model of your own: a convolution over word vectors. `own-model.yaml` beside it names it as `cnn:entry`."""

from torch import nn

from compalign_ray.plugin import own_model


class Convolution(nn.Module):
    def __init__(self, width, filters, window):
        super().__init__()
        self.filters = nn.Conv1d(width, filters, window, padding=window - 1)

    def forward(self, vectors, mask):
        # (batch, filters, time): a window ends at each token
        features = self.filters(vectors.transpose(1, 2))[:, :, : mask.shape[1]].relu()
        return (features * mask.unsqueeze(1)).amax(2)


entry = own_model(Convolution, filters=64, window=2)
