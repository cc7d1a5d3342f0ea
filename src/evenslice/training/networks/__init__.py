"""The models, and the encoders that turn stored records into their inputs."""
