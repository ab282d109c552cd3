# The image of every pod in rayjob.yaml. From the root of the checkout:
#
#     docker build -f cluster/kubernetes/Dockerfile -t IMAGE .
#
# torch's wheels bring CUDA 13. A GPU node needs NVIDIA's driver 580 or later, and compute capability 7.5 or higher.
FROM python:3.12-slim

# KubeRay's health probes may call wget. Triton builds its launcher with gcc, and the image has Python's headers.
RUN apt-get update && apt-get install -y --no-install-recommends wget gcc libc6-dev && rm -rf /var/lib/apt/lists/*

WORKDIR /opt/compalign-ray
COPY README.md constraints.txt pyproject.toml cluster/node/tagger.sh ./
COPY compalign_ray compalign_ray
RUN pip install --no-cache-dir -c constraints.txt '.[jobs]'
RUN bash tagger.sh python

# Some platforms, such as GKE, mount the driver's libcuda here.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64

RUN useradd --create-home --uid 1000 ray
USER 1000
WORKDIR /home/ray
