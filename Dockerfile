# For those who have a container engine; "make image" builds the same contents without one.
# The project's tests don't build this file.
#
#   docker buildx build --platform linux/amd64,linux/arm64 --build-arg VERSION=0.1.0 -t registry.example.com/keyferry:0.1.0 .
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETARCH
ARG VERSION=devel
RUN CGO_ENABLED=0 GOOS=linux GOARCH=$TARGETARCH go build -trimpath \
    -ldflags "-s -w -X keyferry.dev/keyferry/internal/version.release=$VERSION" -o /keyferry ./cmd/keyferry

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /src/LICENSE /keyferry /
ENV PATH=/
USER 65532:65532
ENTRYPOINT ["/keyferry"]
