"""What to tell the user of a PyTorch file that cannot be opened."""

HOW_TO_EXPORT = 'torch.export.save(torch.export.export(model, example_inputs), "model.pt2")'
CHECKPOINT = (
    "it is a PyTorch checkpoint or a TorchScript file, which only unpickling could read, and that can run code; "
    f"load it in PyTorch, and save the program with {HOW_TO_EXPORT}"
)
EXPORT_AGAIN = "export it again with PyTorch 2.9 or later"
