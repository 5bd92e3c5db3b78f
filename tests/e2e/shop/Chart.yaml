apiVersion: v2
name: shop
description: An application for the end-to-end tests to install in a tenant
version: 0.1.0
