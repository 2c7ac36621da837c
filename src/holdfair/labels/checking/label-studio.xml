{# Label Studio reads a dollar sign as the start of a variable, so it is shown in its wide form. #}
<View>
  {% for line in instructions.splitlines() if line.strip() %}
  <Header value="{{ line | replace("$", "＄") }}" size="4"/>
  {% endfor %}
  {% if image %}
  <Image name="shown_0" value="${{ image }}" zoom="true"/>
  {% endif %}
  {% for name, key in fields.items() %}
  <Header value="{{ name | replace("$", "＄") }}" size="5"/>
  <Text name="shown_{{ loop.index if image else loop.index0 }}" value="${{ key }}"/>
  {% endfor %}
  <Choices name="{{ answer }}" toName="shown_0" choice="single-radio" required="true"{% if classes | length > 12 %} layout="select"{% endif %}>
    {% for value, name in classes.items() %}
    <Choice value="{{ name | replace("$", "＄") }}" alias="{{ value }}"/>
    {% endfor %}
  </Choices>
  <TextArea name="{{ note }}" toName="shown_0" placeholder="A note, if you wish" maxSubmissions="1"/>
</View>
