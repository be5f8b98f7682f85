"""Cache backends: a folder, S3 and a web server. Each implements `base.Storage`."""
