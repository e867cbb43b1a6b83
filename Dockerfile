FROM python:3.11-slim AS build
# EXTRAS=redis,s3,tracing leaves out the judged libraries, which are most of the image.
ARG EXTRAS=aws,azure,google,judges,redis,s3,tracing
COPY . /source
RUN python -m venv /opt/evalsite \
    && /opt/evalsite/bin/pip install --no-cache-dir "/source[${EXTRAS}]"

FROM python:3.11-slim
COPY --from=build /opt/evalsite /opt/evalsite
RUN useradd --uid 1000 --create-home evalsite && install -d -o evalsite /data
ENV PATH=/opt/evalsite/bin:$PATH \
    EVALSITE_HOME=/data \
    EVALSITE_HOST=0.0.0.0 \
    EVALSITE_LOG_FORMAT=json \
    PYTHONUNBUFFERED=1
USER evalsite
WORKDIR /data
VOLUME /data
EXPOSE 8080 9464 5000
ENTRYPOINT ["evalsite"]
CMD ["serve"]
