# The least that azurerm accepts inside an application gateway.
sku {
  name = "Standard_v2"
  tier = "Standard_v2"
  capacity = 1
}
gateway_ip_configuration {
  name      = "a"
  subnet_id = "/subscriptions/s/resourceGroups/rg/providers/Microsoft.Network/virtualNetworks/v/subnets/s"
}
frontend_port {
  name = "a"
  port = 80
}
frontend_ip_configuration {
  name = "a"
}
backend_address_pool {
  name = "a"
}
backend_http_settings {
  name                  = "a"
  cookie_based_affinity = "Disabled"
  port                  = 80
  protocol              = "Http"
}
http_listener {
  name                           = "a"
  frontend_ip_configuration_name = "a"
  frontend_port_name             = "a"
  protocol                       = "Http"
}
request_routing_rule {
  name               = "a"
  rule_type          = "Basic"
  http_listener_name = "a"
}
