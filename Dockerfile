# The image for Kubeflow's steps. It has not been built or run.
FROM python:3.11-slim
COPY pyproject.toml README.md /src/
COPY keras_reid /src/keras_reid
COPY pipelines /src/pipelines
RUN pip install --no-cache-dir '/src[all]'
CMD ["keras_reid", "--help"]
