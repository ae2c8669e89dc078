import torch


def both_passes(layer, maps, boxes, grad):
    """`layer` takes a list of maps and the boxes."""
    maps = [torch.tensor(features, requires_grad=True) for features in maps]
    output = layer(maps, torch.tensor(boxes))
    totals = torch.autograd.grad(output, maps, torch.tensor(grad), materialize_grads=True)
    return {"output": output.detach().numpy(), "map_gradients": [t.numpy() for t in totals]}


def one_map(layer):
    return lambda maps, boxes: layer(maps[0], boxes)
