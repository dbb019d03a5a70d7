"""Writes a drawing to tests/data/vision/, and what the trained ResNet-18 and DINOv2 make of it in float32."""
import numpy as np
import timm
import torch
import transformers
from PIL import Image, ImageDraw
from torchvision.transforms import InterpolationMode
from torchvision.transforms.v2 import functional as T

FOLDER = "tests/data/vision/"
MEAN, DEVIATION = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]

drawing = Image.new("RGB", (421, 300), "skyblue")
pen = ImageDraw.Draw(drawing)
pen.rectangle((0, 220, 421, 300), "seagreen")
pen.ellipse((110, 50, 310, 250), "white", "black", 8)
for hour in np.arange(12) * np.pi / 6:
    pen.line([(210 + reach * np.sin(hour), 150 - reach * np.cos(hour)) for reach in (72, 86)], "black", 4)
pen.line([(170, 120), (210, 150), (265, 105)], "black", 6)
drawing.save(FOLDER + "clock.jpg")
image = T.to_dtype(T.to_image(Image.open(FOLDER + "clock.jpg")), scale=True)

with torch.no_grad():
    x = T.center_crop(T.resize(image, 235, InterpolationMode.BICUBIC), 224)
    resnet = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    np.save(FOLDER + "resnet18.npy", resnet(T.normalize(x, MEAN, DEVIATION)[None])[0].numpy())

    x = T.resize(image, 256, InterpolationMode.BICUBIC)
    x = T.crop(x, (x.shape[1] - 224) // 2, (x.shape[2] - 224) // 2, 224, 224)
    dino = transformers.AutoModel.from_pretrained("facebook/dinov2-small").eval()
    tokens = dino(T.normalize(x, MEAN, DEVIATION)[None]).last_hidden_state[0]
    np.save(FOLDER + "dinov2.npy", tokens[::15].contiguous().numpy())
