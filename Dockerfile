FROM python:3.12-slim

# LightGBM needs the system's OpenMP runtime.
RUN apt-get update && apt-get install -y --no-install-recommends libgomp1 \
    && rm -rf /var/lib/apt/lists/*

# The CPU build of torch comes first, so that nothing pulls in the far larger CUDA build.
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
RUN pip install --no-cache-dir --no-deps --index-url "$TORCH_INDEX" torch==2.13.0
COPY . /src
RUN pip install --no-cache-dir --constraint /src/requirements.txt "/src[models,auth]" && rm -r /src

RUN useradd --create-home --uid 1000 xaicore && install -d -o xaicore /var/lib/xaicore
USER xaicore
WORKDIR /var/lib/xaicore
ENV XAICORE_DATA=/var/lib/xaicore/data \
    XAICORE_CACHE=/var/lib/xaicore/cache \
    XAICORE_WORKSPACE=/var/lib/xaicore/workspace \
    NUMBA_CACHE_DIR=/var/lib/xaicore/cache/numba \
    HF_HOME=/var/lib/xaicore/hub
VOLUME /var/lib/xaicore

EXPOSE 8501
HEALTHCHECK CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8501/_stcore/health', timeout=5)"]
ENTRYPOINT ["xaicore"]
CMD ["serve", "--host", "0.0.0.0", "--no-browser"]
