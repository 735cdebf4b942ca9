# From the root of a clone: docker build -f deploy/Dockerfile -t monstrum .
FROM python:3.12-slim
RUN apt-get update && apt-get install -y --no-install-recommends git bubblewrap \
    && rm -rf /var/lib/apt/lists/* && pip install --no-cache-dir uv \
    && useradd --system --create-home monstrum && install -d -o monstrum -m 700 /data
WORKDIR /app
COPY . .
RUN uv sync --locked --no-dev --no-editable --no-cache --compile-bytecode --extra otel
ENV PATH=/app/.venv/bin:$PATH MONSTRUM_DATA_DIR=/data
USER monstrum
VOLUME /data
EXPOSE 8000
CMD ["monstrum", "up", "--host", "0.0.0.0"]
