import norms_torch
import torch

device = "cuda" if torch.cuda.is_available() else "cpu"
x = torch.tensor([[3.0, 3, -3, 3]], device=device)
weight = torch.tensor([1.0, 2, 3, 4], device=device)
print(norms_torch.rms_norm(x, weight, eps=0.0).tolist())
